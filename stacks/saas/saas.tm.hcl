# Stacks with no AWS account of their own keep their state in the production account.
globals {
  account_id  = "222222222222"
  environment = "production"
}

import {
  source = "/stacks/imports/000_terraform.tm.hcl"
}

import {
  source = "/stacks/imports/001_providers.tm.hcl"
}
