-- Posts the review in the file given, counts every answer that does not allow it, and ends with a line of JSON.
local threads = {}
refused = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  wrk.body = assert(io.open(args[1])):read("*a")
end

function response(status, _, body)
  if status ~= 200 or not body:find('"allowed":true', 1, true) then
    refused = refused + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("refused")
  end
  print(string.format('{"requests": %d, "failed": %d, "p99": %d}', summary.requests, failed, latency:percentile(99)))
end
