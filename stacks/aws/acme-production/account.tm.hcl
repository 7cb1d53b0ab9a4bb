globals {
  environment        = "production"
  account_id         = "222222222222"
  aws_config_profile = "acme-production"
}
