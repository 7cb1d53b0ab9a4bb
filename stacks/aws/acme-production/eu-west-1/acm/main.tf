module "certificate" {
  source      = "../../../../../modules/acm-certificate"
  domain_name = "api.example.com"
  zone_name   = "example.com"
}
