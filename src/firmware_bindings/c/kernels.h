/* The kernels, written once. Each isa_*.c defines the vocabulary below and then includes this file.
 *
 *   KERNELS                 the name of its kernel_table
 *   LANES                   floats in a vector
 *   TILE                    frames that the mixture kernel keeps in registers; divides MIXTURE_FRAMES
 *   floats, ints            vectors of LANES float and int32_t
 *   minimum, maximum        by lane; the second argument where the first is NaN
 *   at_least                a bit for each lane where a >= b
 *   load_columns            four samples of each of LANES frames, as four vectors
 *
 *   SPAN, shorts            int8 values in one load, and a vector of that many int16_t
 *   widen                   loads SPAN int8 values as shorts
 *   add_products            adds the products of two shorts to any lanes of an accumulator
 *   add_across              the totals of four such accumulators
 *   add_weighted            adds two weighted rows to SPAN / LANES accumulators, in any order
 *   sort_columns            puts those accumulators in the order of their columns
 */
#include "vector_math.h"

#include "frontend_kernel.h"
#include "matrix_kernel.h"
#include "mixture_kernel.h"

const kernel_table KERNELS = {LANES, analyse, accumulate, matvec, solve};
