globals {
  region_name = "us-east-1"
}

import {
  source = "/stacks/imports/aws/provider.tm.hcl"
}
