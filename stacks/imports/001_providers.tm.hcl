# One requirement and one `provider` block for each entry of `global.providers`.
generate_hcl "001_terramate_generated_providers.tf" {
  lets {
    required = { for name, provider in global.providers : name => { source = provider.source, version = provider.version } }
  }

  content {
    terraform {
      tm_dynamic "required_providers" {
        attributes = let.required
      }
    }

    tm_dynamic "provider" {
      for_each   = global.providers
      labels     = [provider.key]
      attributes = provider.value.config

      content {
        tm_dynamic "default_tags" {
          condition = provider.key == "aws"

          content {
            tags = global.tags
          }
        }
      }
    }
  }
}
