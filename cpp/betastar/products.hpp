// The matrix products of a sweep. They read the table in place, with none of the packing of a general BLAS, which
// costs more than the product itself on a narrow table. Every width is a whole number of packs, and every output is
// one chain of multiply-adds in a fixed order, so no bit depends on how the work is cut.
#pragma once

#include "betastar/table.hpp"

namespace betastar {

template <class Scalar>
struct Strided {
  Scalar* data;
  Index stride;
  Scalar* row(Index index) const { return data + index * stride; }
};
using Rows = Strided<double>;
using ConstRows = Strided<const double>;

// A left factor, whose element (i, k) is at data[i * row_step + k * depth_step].
struct Factor {
  const double* data;
  Index row_step;
  Index depth_step;
};

// out = start + left * right, for `rows` by `width` outputs. `start` may be `out`, or one row with a stride of zero.
void multiply(Factor left, ConstRows right, ConstRows start, Rows out, Index rows, Index depth, Index width);

// out = bias + W[rows] * scores.
void gather(const MatrixView& w, Range rows, ConstRows scores, const double* bias, Rows out, Index width);

// out[cols] += W[rows, cols]' * weights, or = with `overwrite`.
void scatter(const MatrixView& w, Range rows, Range cols, ConstRows weights, Rows out, Index width,
             bool overwrite = false);

// The inner products between the columns of two matrices, over their first `rows` rows.
Matrix column_products(const Matrix& left, const Matrix& right, Index rows, Context& context);

}  // namespace betastar
