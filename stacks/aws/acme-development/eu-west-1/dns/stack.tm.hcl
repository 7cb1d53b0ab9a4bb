stack {
  name        = "dns"
  description = "Route 53 zone and records for the public API"
  tags        = ["dns"]
  id          = "41eb418b-90b8-4f0d-be67-2d3957c64d7e"
}
