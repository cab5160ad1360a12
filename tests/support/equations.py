"""Eqs. 4 to 10 and 39 on dense N x N matrices, sharing no code with the layer."""

import torch


def scores(attention, values, a, c):
    """(f, s), each [H, N, N] by (target, source), from projected `values` [N, H, O]."""
    outside = (a + torch.eye(len(a))) == 0
    e = torch.zeros(values.shape[1], *a.shape)
    if attention.att_src is not None:
        source, target = ((values * vector).sum(2).T for vector in (attention.att_src, attention.att_dst))
        e = torch.nn.functional.leaky_relu(target[:, :, None] + source[:, None, :], 0.2)
    return (logits.masked_fill(outside, -torch.inf).softmax(2) for logits in (e, c.expand_as(e)))


def alpha(attention, values, a, c):
    """[H, N, N], with epsilon's term on the diagonal."""
    (f, s), mode = scores(attention, values, a, c), attention.attention
    if mode in ("implicit", "node-wise"):
        gates = attention.gate.expand(len(a), 2)
        if mode == "node-wise":
            gates = gates + torch.stack([attention.node_gate, torch.zeros(len(a))], 1)
        r_f, r_s = gates.softmax(1).T[:, :, None]
        joint = r_f * f + r_s * s
    else:
        joint = {"explicit": f * s, "equal": f + s, "structure": s, "feature": f, "uniform": f}[mode]
    epsilon = attention.epsilon_logit.sigmoid() if attention.epsilon == "learned" else attention.epsilon
    return joint / joint.sum(2, keepdim=True) + torch.diag(epsilon / (a.sum(1) + 1))


def layer(conv, x, a, c):
    values = (x @ conv.lin.weight.T).unflatten(1, (conv.heads, -1))
    heads = torch.einsum("hij,jho->iho", alpha(conv, values, a, c), values)
    out = (heads.flatten(1) if conv.concat else heads.mean(1)) + conv.bias
    return out if conv.res is None else out + x @ conv.res.weight.T


def shaken(module, seed=0):
    """With gates and biases away from their neutral start."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.copy_(0.5 * torch.randn(parameter.shape, generator=generator))
    return module
