variable "project" {
  description = "The job's project."
  type        = string
}

variable "region" {
  description = "The job's region."
  type        = string
}

variable "job" {
  description = "What to launch, and on what."
  type = object({
    name         = string
    template     = string
    account      = string
    workers      = number
    machine_type = string
    subnetwork   = string
    addresses    = string
    staging      = string
    temp         = string
    parameters   = map(string)
  })
}
