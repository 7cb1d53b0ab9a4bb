// TERRAMATE: GENERATED AUTOMATICALLY DO NOT EDIT

terraform {
  required_version = ">= 1.10"
  backend "s3" {
    bucket       = "tf-state-euw1-222222222222"
    key          = "terraform/stacks/by-id/664a4e2a-ad5a-4682-8f7f-ed032cfea648/terraform.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}
