package davit

import "cmp"

// HTTPRequest is a request to a granted host. Package net/http has no network here.
type HTTPRequest struct {
	// Method is GET if empty.
	Method  string            `json:"method"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitempty"`
	Body    []byte            `json:"-"`
}

// HTTPResponse is a reply, whatever its status. Header names are in lower case.
type HTTPResponse struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	Body    []byte            `json:"-"`
}

// Send makes a request at once: it is the one effect that does not wait for the plan.
func Send(request HTTPRequest) (response HTTPResponse, err error) {
	request.Method = cmp.Or(request.Method, "GET")
	head, body, err := host().send(encode(request), request.Body)
	response.Body = body
	_, err = decodeOptional(head, err, &response)
	return response, err
}
