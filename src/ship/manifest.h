// `--emit manifest`, as docs/manifest.schema.json defines it.
#pragma once

#include "ship/shipment.h"

void manifest_write(const Shipments *shipments, Text *out);
