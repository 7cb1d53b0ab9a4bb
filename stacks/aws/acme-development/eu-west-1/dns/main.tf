module "zone" {
  source = "../../../../../modules/dns-zone"
  name   = "dev.example.com"
}
