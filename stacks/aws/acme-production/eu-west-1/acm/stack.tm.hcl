stack {
  name        = "acm"
  description = "TLS certificate for the public API"
  tags        = ["acm"]
  after       = ["../dns"]
  id          = "6fe02d08-fda7-4966-8c3b-7b90e2bfc6ff"
}
