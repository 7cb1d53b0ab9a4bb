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
    "111111111111",
  ]
  profile = "acme-development"
  region  = "us-east-1"
  default_tags {
    tags = {
      Environment = "development"
      ManagedBy   = "terraform"
      Stack       = "logs"
    }
  }
}
