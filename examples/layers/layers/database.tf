module "database_namespace" {
  source     = "./namespace"
  cluster_id = terraform_data.cluster.id
  name       = "db-${var.lf_names.database}"
}

resource "terraform_data" "database" {
  input = { host = "postgres.${module.database_namespace.name}.svc" }
}

output "database_host" {
  value = terraform_data.database.output.host
}
