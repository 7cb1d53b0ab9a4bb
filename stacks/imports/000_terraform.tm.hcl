# The bucket belongs to the account and the key to the stack's id, so a move within an account moves no state.
generate_hcl "000_terramate_generated_terraform.tf" {
  assert {
    assertion = tm_can(tm_regex("^[0-9]{12}$", global.account_id))
    message   = "global.account_id must be twelve digits"
  }

  content {
    terraform {
      required_version = global.terraform_version

      backend "s3" {
        bucket       = "tf-state-euw1-${global.account_id}"
        key          = "terraform/stacks/by-id/${terramate.stack.id}/terraform.tfstate"
        region       = "eu-west-1"
        use_lockfile = true
      }
    }
  }
}
