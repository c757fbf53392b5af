// The matrix products of a sweep. They read the table in place, with none of the packing of a general BLAS, which
// costs more than the product itself on a narrow table. Every width is a whole number of packs, and every output is
// summed in an order that the shape fixes, so no bit depends on how the work is shared out.
#pragma once

#include "betastar/table/table.hpp"

namespace betastar {

template <class Scalar>
struct Strided {
  Scalar* data;
  Index stride;
  Scalar* row(Index index) const { return data + index * stride; }
};

// out = bias + W[rows] * scores.
template <class Real>
void gather(const MatrixView& w, Range rows, Strided<const Real> scores, const Real* bias, Strided<Real> out,
            Index width);

// out[cols] += W[rows, cols]' * weights, or = with `overwrite`.
template <class Real>
void scatter(const MatrixView& w, Range rows, Range cols, Strided<const Real> weights, Strided<Real> out, Index width,
             bool overwrite = false);

// The same to the bit, from the transpose of a sparse W. It reads no cell outside `cols`.
template <class Real>
void collect(const MatrixView& transpose, Range rows, Range cols, Strided<const Real> weights, Strided<Real> out,
             Index width, bool overwrite);

// out[the bands' rows] = bias + the bands * right.
void multiply_bands(const Bands& bands, Range which, Strided<const float> right, const float* bias, Strided<float> out,
                    Index width);

// The inner products between the columns of two matrices, over their first `rows` rows.
template <class Real>
Matrix column_products(const MatrixOf<Real>& left, const MatrixOf<Real>& right, Index rows, Context& context);

// out += left' * right over `rows` rows, where `left` has `height` columns and `right` has `width`.
template <class Real>
void add_column_products(Strided<const Real> left, Index height, Strided<const Real> right, Index width, Index rows,
                         Strided<Real> out);

// Some rows of a dense table, for both products in turn. If `copy` is given, they are rounded into it once.
MatrixView block_of(const MatrixView& w, Range rows, float* copy);

}  // namespace betastar
