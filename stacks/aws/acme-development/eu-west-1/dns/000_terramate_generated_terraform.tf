// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT

terraform {
  required_version = ">= 1.10"
  backend "s3" {
    bucket       = "tf-state-euw1-111111111111"
    key          = "terraform/stacks/by-id/41eb418b-90b8-4f0d-be67-2d3957c64d7e/terraform.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}
