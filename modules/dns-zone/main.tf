variable "name" {
  type = string
}

resource "aws_route53_zone" "this" {
  name = var.name
}

module "allowed_issuers" {
  source  = "../dns-record"
  zone_id = aws_route53_zone.this.zone_id
  name    = var.name
  type    = "CAA"
  value   = "0 issue \"amazon.com\""
}
