// From the file's neutral order to the layout that the chosen kernels read.
#pragma once

#include "model/cursor.h"

namespace eg {

struct MatrixShape {
  int outputs;
  int block;          // outputs that the kernel computes together
  int groups, group;  // inputs are `groups` runs of `group`, and each run starts a new word
};

bool read_matrix(Cursor& cursor, MatrixShape shape, eg_model& model, Matrix& matrix);
// The tables of a spline with `functions` values in each row, in the arithmetic of op.matrix.
bool read_basis(Cursor& cursor, int functions, eg_model& model, Op& op);

}  // namespace eg
