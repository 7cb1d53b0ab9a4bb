globals {
  environment        = "development"
  account_id         = "111111111111"
  aws_config_profile = "acme-development"
}
