#!/usr/bin/env bash
# fetch_chart.sh DIRECTORY: puts chart.min.js there, from npm, as conda-forge has no Chart.js.
set -euo pipefail
cd "$1"
archive="$(npm pack --loglevel=error chart.js@3.9.1)"
tar -xzf "$archive" --strip-components=2 package/dist/chart.min.js
rm "$archive"
