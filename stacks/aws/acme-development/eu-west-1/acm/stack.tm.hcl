stack {
  name        = "acm"
  description = "TLS certificate for the public API"
  tags        = ["acm"]
  after       = ["../dns"]
  id          = "de8fcd3c-575d-487f-9e63-9630e3f31aaf"
}
