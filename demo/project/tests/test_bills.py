import unittest

from bills import split


class Splitting(unittest.TestCase):
    def test_an_even_bill_is_shared_evenly(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split(1000, 3)), 1000)

    def test_nobody_pays_two_cents_more_than_another(self):
        shares = split(1001, 3)
        self.assertLessEqual(max(shares) - min(shares), 1)
