// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT

terraform {
  required_version = ">= 1.10"
  backend "s3" {
    bucket       = "tf-state-euw1-111111111111"
    key          = "terraform/stacks/by-id/6eb08eed-f017-4917-8403-c06061f574d1/terraform.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}
