#!/bin/sh
# Prints the sanitizers' reports in the folder $1, and fails if there is one. A mere warning, such
# as that of a refused allocation, has no summary.
reports=$(grep -rlE '^SUMMARY: |: runtime error: ' "$1") || exit 0
echo "$reports" | head -n 10 | while read -r report; do head -v -n 40 "$report"; done
echo "The sanitizers made $(echo "$reports" | wc -l) reports, which are in $1"
exit 1
