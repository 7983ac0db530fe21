from bf16check.extend import Attributes, Op, Real, Recipe, each_element, magnitudes, normal, sqrt


class SmoothAbsAttributes(Attributes):
    epsilon: Real = 0.25


class SmoothAbs(Op):
    name = "smooth_abs"
    summary = "sqrt(X^2 + epsilon)."
    attributes = SmoothAbsAttributes

    def output_shapes(self, shapes, attrs):
        return {"Out": shapes["X"]}

    def forward(self, x, attrs, slot):
        return sqrt(x["X"].square() + attrs.epsilon)

    def backward(self, x, attrs, slot):
        return x.upstream * (x["X"] / sqrt(x["X"].square() + attrs.epsilon))

    def rows(self, shapes, attrs):
        return each_element(shapes, attrs)

    def recipes(self):
        yield Recipe("basic", "A small matrix.", {"X": normal((5, 7))}, suite="smoke")
        yield Recipe("small", "Inputs near the bend.", {"X": magnitudes((257,), -8, 0)}, {"epsilon": 2**-10})
