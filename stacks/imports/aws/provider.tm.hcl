globals "providers" "aws" {
  source  = "hashicorp/aws"
  version = "~> 6.0"
  config = {
    allowed_account_ids = [global.account_id]
    profile             = global.aws_config_profile
    region              = global.region_name
  }
}
