# One for each engineer. It refers to the resources of its bases directly.

variable "image" {
  type    = string
  default = "shop:latest"
}

module "app_namespace" {
  source     = "./namespace"
  cluster_id = terraform_data.cluster.id
  name       = "app-${var.lf_names.app}"
}

resource "terraform_data" "app" {
  input = {
    namespace = module.app_namespace.name
    image     = var.image
    database  = terraform_data.database.output.host
  }
}

output "app_url" {
  value = "https://${var.lf_names.app}.${terraform_data.cluster.output.domain}"
}

output "app_image" {
  value = terraform_data.app.output.image
}
