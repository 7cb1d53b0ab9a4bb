// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}
provider "aws" {
  allowed_account_ids = [
    "222222222222",
  ]
  profile = "acme-production"
  region  = "eu-west-1"
  default_tags {
    tags = {
      Environment = "production"
      ManagedBy   = "terraform"
      Stack       = "dns"
    }
  }
}
