#!/bin/sh
# Prints one city's row of weather.csv as JSON. The data is a sample, not a forecast.
CITY=$1 awk -F, '
  NR > 1 { sub(/\r$/, ""); known = known (known ? ", " : "") $1 }
  NR > 1 && tolower($1) == tolower(ENVIRON["CITY"]) {
    printf "{\"city\": \"%s\", \"temperature\": \"%s°C\", \"conditions\": \"%s\"}\n", $1, $2, $3
    found = 1
  }
  END { if (!found) { print "No data for that city. The cities are: " known | "cat >&2"; exit 1 } }
' weather.csv
