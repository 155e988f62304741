module example.com/no-privileged

go 1.24

require davit.dev/sdk/davit v0.0.0

replace davit.dev/sdk/davit => ../../../../guests/sdk/go
