<?php
// The experiment arm of a user, exactly as Tastemaker assigns it. See docs/experiments.md.
//
//     $phases = json_decode(file_get_contents('model/phases.json'), true)['phases'];
//     $arm = tastemaker_arm(end($phases)['assignment'], $userId);

declare(strict_types=1);

/** A number from 0 to 9,999. Text ids must be UTF-8, and PHP 64-bit. */
function tastemaker_bucket(string $experiment, int|string $userId): int
{
    return hexdec(substr(md5("$experiment:$userId"), 0, 8)) % 10000;
}

/** @param array{experiment: string, ranges: list<array{int, string}>} $assignment */
function tastemaker_arm(array $assignment, int|string $userId): string
{
    $bucket = tastemaker_bucket($assignment['experiment'], $userId);
    foreach ($assignment['ranges'] as [$end, $arm]) {
        if ($bucket < $end) {
            return $arm;
        }
    }
    throw new InvalidArgumentException('The ranges must end at 10000.');
}
