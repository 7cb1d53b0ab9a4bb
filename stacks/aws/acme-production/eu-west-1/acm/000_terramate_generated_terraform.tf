// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT

terraform {
  required_version = ">= 1.10"
  backend "s3" {
    bucket       = "tf-state-euw1-222222222222"
    key          = "terraform/stacks/by-id/6fe02d08-fda7-4966-8c3b-7b90e2bfc6ff/terraform.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}
