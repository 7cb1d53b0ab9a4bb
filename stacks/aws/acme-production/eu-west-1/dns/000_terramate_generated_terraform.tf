// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT

terraform {
  required_version = ">= 1.10"
  backend "s3" {
    bucket       = "tf-state-euw1-222222222222"
    key          = "terraform/stacks/by-id/f0127e67-7d1e-497e-806f-218882363acb/terraform.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}
