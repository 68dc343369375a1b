#!/usr/bin/env bash
# Derives the prior that drivenorm ships from SPMD driving.
# Usage: profiles/derive_prior.sh BsmP1.csv.gz
set -euo pipefail
state=$(mktemp -d)
trap 'rm -r "$state"' EXIT

drivenorm scan "$@" --state "$state" >/dev/null
drivenorm profile prior --state "$state" --out "$(dirname "$0")/../agent/drivenorm/prior.json" \
  --source "US DOT Safety Pilot Model Deployment, Ann Arbor, October 2012 and April 2013"
