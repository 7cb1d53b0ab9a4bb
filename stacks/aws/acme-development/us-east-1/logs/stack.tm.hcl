stack {
  name        = "logs"
  description = "Log group for the CDN"
  tags        = ["logs"]
  id          = "6eb08eed-f017-4917-8403-c06061f574d1"
}
