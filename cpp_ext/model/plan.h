#pragma once

#include "model/cursor.h"

namespace eg {

// Reads and checks the operations. The model's widths must be known.
void read_plan(Cursor& cursor, eg_model& model);

}  // namespace eg
