module "zone" {
  source = "../../../../../modules/dns-zone"
  name   = "example.com"
}
