globals "providers" "github" {
  source  = "integrations/github"
  version = "~> 6.0"
  config = {
    owner = global.github_owner
  }
}
