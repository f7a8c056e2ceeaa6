# One streaming job. This is the only resource that needs Google's beta provider.

terraform {
  required_version = ">= 1.7"
  required_providers {
    google-beta = {
      source  = "hashicorp/google-beta"
      version = "~> 7.33"
    }
  }
}

# A change updates the running job in place. A job that has ended is launched again.
resource "google_dataflow_flex_template_job" "this" {
  provider                = google-beta
  project                 = var.project
  region                  = var.region
  name                    = var.job.name
  container_spec_gcs_path = var.job.template
  parameters              = var.job.parameters
  service_account_email   = var.job.account
  num_workers             = var.job.workers
  machine_type            = var.job.machine_type
  subnetwork              = var.job.subnetwork
  ip_configuration        = var.job.addresses
  staging_location        = var.job.staging
  temp_location           = var.job.temp
  enable_streaming_engine = true
  on_delete               = "drain"
}
