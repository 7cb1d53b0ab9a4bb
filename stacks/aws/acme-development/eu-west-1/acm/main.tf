module "certificate" {
  source      = "../../../../../modules/acm-certificate"
  domain_name = "api.dev.example.com"
  zone_name   = "dev.example.com"
}
