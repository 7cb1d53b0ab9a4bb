output "config" {
  description = "The merged configuration."
  value       = jsondecode(data.external.config.result.json)
}

output "result" {
  description = "The merged configuration as YAML text."
  value       = data.external.config.result.result
}
