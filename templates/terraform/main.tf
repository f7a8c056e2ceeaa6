terraform {
  required_version = ">= 1.7"
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
  }
}

provider "google" {
  project = var.project
  region  = var.region
}

resource "google_project_service" "this" {
  for_each = toset([
    "artifactregistry", "bigquery", "cloudbuild", "cloudscheduler", "compute", "dataflow", "iam",
    "logging", "monitoring", "pubsub", "storage",
  ])
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

resource "google_artifact_registry_repository" "images" {
  repository_id = var.stack
  location      = var.region
  format        = "DOCKER"
  description   = "Images of the Flex Templates"
  depends_on    = [google_project_service.this]
}
