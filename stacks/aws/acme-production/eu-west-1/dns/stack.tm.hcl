stack {
  name        = "dns"
  description = "Route 53 zone and records for the public API"
  tags        = ["dns"]
  id          = "f0127e67-7d1e-497e-806f-218882363acb"
}
