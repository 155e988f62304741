module davit.dev/sdk/davit

go 1.24
