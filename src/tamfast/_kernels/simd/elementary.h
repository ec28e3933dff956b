/* Selection, exp and log on whole vectors. Both functions are good to about two ulps. */

#if HAS_VECTORS
#define CHOOSE(test, a, b) choose((mask)(test), a, b)
INLINE vec choose(mask test, vec a, vec b) { return (vec)((test & (mask)a) | (~test & (mask)b)); }
#else
#define CHOOSE(test, a, b) ((test) ? (a) : (b))
#endif

/* These keep a NaN in `x`. */
INLINE vec at_least(vec x, vec low) { return CHOOSE(x < low, low, x); }
INLINE vec at_most(vec x, vec high) { return CHOOSE(x > high, high, x); }
INLINE vec within(vec x, double size) { return at_most(at_least(x, splat(-size)), splat(size)); }
INLINE vec absolute(vec x) { return at_least(x, -x); }

INLINE int any_nonzero(vec x)
{
    int found = 0;
    UNROLL for (int i = 0; i < LANES; i++)
        found |= LANE(x, i) != 0;
    return found;
}

/* Arguments are clipped so that both functions stay finite: in particular 0 log 0 is 0. */
#define LARGEST_EXPONENT 700

#if HAS_VECTORS
/* log 2 in two parts, the first short enough that its multiples are exact. */
#define LOG2_HIGH 0x1.62e42feep-1
#define LOG2_LOW 0x1.a39ef35793c76p-33

/* x = k log 2 + r, and Taylor's series for r. */
INLINE vec exponential(vec x)
{
    static const double factorials[] = {1,    1,     2,      6,       24,       120,       720,
                                        5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
    /* Adding this rounds to an integer, and leaves k's biased exponent in the lowest bits. */
    const double rounder = 0x1.8p52 + 1023;
    x = within(x, LARGEST_EXPONENT);
    const vec biased = multiply_add(x, splat(1 / (LOG2_HIGH + LOG2_LOW)), splat(rounder));
    const vec k = biased - rounder;
    const vec r = multiply_add(k, splat(-LOG2_LOW), multiply_add(k, splat(-LOG2_HIGH), x));
    vec sum = splat(1 / factorials[13]);
    UNROLL for (int power = 12; power >= 0; power--)
        sum = multiply_add(sum, r, splat(1 / factorials[power]));
    return sum * (vec)(((mask)biased & 0x7ff) << 52);
}

/* x = 2^k m with m within a factor sqrt 2 of 1, and log m = 2 atanh((m - 1) / (m + 1)). */
INLINE vec logarithm(vec x)
{
    /* Unsigned, since the sum overflows a signed integer when x is a NaN. */
    typedef unsigned long long words __attribute__((vector_size(sizeof(vec))));
    const unsigned long long one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd;
    const words bits = (words)at_most(absolute(x), splat(0x1p1023)) + (one - root_half);
    const vec k = (vec)((bits >> 52 & 0x7ff) | (words)splat(0x1p52)) - (0x1p52 + 1023);
    const vec m = (vec)((bits & 0xfffffffffffff) + root_half);
    const vec s = (m - 1) / (m + 1), square = s * s;
    vec sum = splat(2.0 / 21);
    UNROLL for (int power = 19; power > 0; power -= 2)
        sum = multiply_add(sum, square, splat(2.0 / power));
    return multiply_add(k, splat(LOG2_HIGH), multiply_add(s, sum, k * LOG2_LOW));
}
#else
INLINE vec exponential(vec x) { return exp(within(x, LARGEST_EXPONENT)); }
INLINE vec logarithm(vec x) { return log(at_most(at_least(x, 1e-308), 1e308)); }
#endif
