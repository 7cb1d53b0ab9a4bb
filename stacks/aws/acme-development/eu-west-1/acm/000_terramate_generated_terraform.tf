// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT

terraform {
  required_version = ">= 1.10"
  backend "s3" {
    bucket       = "tf-state-euw1-111111111111"
    key          = "terraform/stacks/by-id/de8fcd3c-575d-487f-9e63-9630e3f31aaf/terraform.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}
