variable "domain_name" {
  type = string
}

variable "zone_name" {
  type = string
}

data "aws_route53_zone" "this" {
  name = var.zone_name
}

resource "aws_acm_certificate" "this" {
  domain_name       = var.domain_name
  validation_method = "DNS"
}

locals {
  challenge = one(aws_acm_certificate.this.domain_validation_options)
}

module "validation" {
  source  = "../dns-record"
  zone_id = data.aws_route53_zone.this.zone_id
  name    = local.challenge.resource_record_name
  type    = local.challenge.resource_record_type
  value   = local.challenge.resource_record_value
}
