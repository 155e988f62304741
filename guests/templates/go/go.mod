module example.com/my-plugin

go 1.24

require davit.dev/sdk/davit v0.0.0

replace davit.dev/sdk/davit => ./sdk
