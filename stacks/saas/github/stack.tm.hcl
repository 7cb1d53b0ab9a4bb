stack {
  name        = "github"
  description = "Repositories on GitHub"
  tags        = ["github"]
  id          = "664a4e2a-ad5a-4682-8f7f-ed032cfea648"
}

globals {
  github_owner = "acme"
}

import {
  source = "/stacks/imports/github/provider.tm.hcl"
}
