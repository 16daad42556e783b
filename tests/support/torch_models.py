"""Modules as users of PyTorch write them. Tests copy this file into a project."""

import torch
from torch import nn


def _unit(inputs, outputs, kernel, stride=1, groups=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.main = nn.Sequential(
            *_unit(inputs, outputs, 3, stride), nn.ReLU(True), *_unit(outputs, outputs, 3)
        )
        self.shortcut = nn.Sequential(*_unit(inputs, outputs, 1, stride) * (stride > 1))

    def forward(self, x):
        return torch.relu(self.main(x) + self.shortcut(x))


class Inverted(nn.Module):
    def __init__(self, inputs, outputs, stride, expansion):
        super().__init__()
        wide, self.is_residual = inputs * expansion, stride == 1 and inputs == outputs
        layers = [*_unit(inputs, wide, 1), nn.ReLU6()] * (expansion > 1)
        self.main = nn.Sequential(
            *layers, *_unit(wide, wide, 3, stride, wide), nn.ReLU6(), *_unit(wide, outputs, 1)
        )

    def forward(self, x):
        return x + self.main(x) if self.is_residual else self.main(x)


def _settled(*layers):
    """With the statistics and the scales that training would leave."""
    model = nn.Sequential(*layers)
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0
            nn.init.uniform_(norm.weight, 0.5, 1.5), nn.init.normal_(norm.bias, std=0.3)
    model(torch.randn(4, 3, 64, 64))
    return model.eval()


def resnet18():
    layers, width = [*_unit(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for outputs in 64, 128, 256, 512:
        layers += [Residual(width, outputs, outputs // width), Residual(outputs, outputs, 1)]
        width = outputs
    return _settled(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def mobilenet_v2():
    layers, width = [*_unit(3, 32, 3, 2), nn.ReLU6()], 32
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for outputs, count, stride in stages:
        for index in range(count):
            layers.append(
                Inverted(width, outputs, 1 if index else stride, 1 if outputs == 16 else 6)
            )
            width = outputs
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(1280, 1000)
    return _settled(*layers, *_unit(320, 1280, 1), nn.ReLU6(), *head)


class Mixed(nn.Module):
    """Layers for images, text and series, with two inputs and two outputs."""

    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            *(nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.Hardswish()),
            *(
                nn.AvgPool2d(3, 2, 1, ceil_mode=True),
                nn.ConvTranspose2d(8, 8, 3, 2, 1, 1),
                nn.PReLU(8),
            ),
            *(nn.PixelShuffle(2), nn.Upsample(scale_factor=0.5, mode="bilinear"), nn.SiLU()),
            *(nn.Upsample(scale_factor=2), nn.Conv2d(2, 6, 1), nn.BatchNorm2d(6), nn.Dropout(0.25)),
        )
        self.words = nn.Embedding(20, 6)
        self.first = nn.Parameter(torch.randn(1, 1, 6))
        self.register_buffer("positions", torch.randn(5, 6))
        self.attend = nn.TransformerEncoderLayer(6, 2, 8, 0.0, "gelu", batch_first=True)
        self.lstm = nn.LSTM(6, 3, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(6, 4, batch_first=True)
        self.head = nn.Linear(4, 3)

    def forward(self, tokens, image):
        seen = self.image(image).mean((2, 3))
        x = (
            torch.cat([self.first.expand(len(tokens), -1, -1), self.words(tokens)], 1)
            + self.positions
        )
        x = self.attend(x, nn.Transformer.generate_square_subsequent_mask(5))
        state = self.gru(self.lstm(x * seen[:, None])[0])[1][-1]
        a, b = state.chunk(2, 1)
        return {"scores": self.head(state).log_softmax(1), "gap": a - b}
