"""The rule that pairs columns with axes and classes."""

import unittest

from _two_numbers.base.errors import InputError
from _two_numbers.inputs.pairing import class_of_column, pair_columns


def split(text):
    return text.split(",")


class SeveralColumns(unittest.TestCase):
    def test_names_decide_in_any_order(self):
        for columns, labels in (
            ("p_lat,p_lon", "lat,lon"),
            ("pred_latitude,pred_longitude", "lat,lon"),
            ("pred_lat,pred_lon", "true_lat,true_lon"),
            ("y_pred_x,y_pred_y", "x,y"),
            ("px,py", "x,y"),
            ("pcat,pdog", "cat,dog"),
            ("probCat,probDog", "cat,dog"),
            ("p_a,p_p", "a,p"),
            ("p_a,p_A", "a,A"),
            ("p.New.York,p.York,p.Los.Angeles", "New York,York,los-angeles"),
            ("p_not_spam,p_spam", "not spam,spam"),
            ("p_non_toxic,p_toxic", "nontoxic,toxic"),
            ("p_active,p_inactive", "active,inactive"),
            ("p_neg,p_neu,p_pos", "negative,neutral,positive"),
            ("p_0,p_1", "0.0,1.0"),
            ("p_01,p_03", "1,3"),
            ("p_0.5,p_1.5", "0.5,1.5"),
            ("p_-1,p_0,p_1", "-1,0,1"),
            ("p1,p10,p100", "1,10,100"),
            ("p_A,p_A+,p_A-", "A,A+,A-"),
            ("p_C,p_C#,p_C++", "C,C#,C++"),
            ("p_<=50K,p_>50K", "<=50K,>50K"),
            ("p_cafe\u0301,p_thé", "café,thé"),
            ("p_猫,p_犬", "猫,犬"),
            ("p_type_1,p_type_2", "type 1,type 2"),
        ):
            places = list(range(len(split(labels))))
            for classes in (True, False):
                with self.subTest(columns):
                    self.assertEqual(pair_columns(split(columns), split(labels), classes), places)
                    turned = pair_columns(split(columns)[::-1], split(labels), classes)
                    self.assertEqual(turned, places[::-1])

    def test_a_resemblance_may_confirm_the_order_but_never_changes_it(self):
        for columns, labels, classes in (
            ("p_F,p_M", "Female,Male", True),
            ("p_benign,p_malignant", "B,M", True),
            ("p_no,p_yes", "0,1", True),
            ("p_0,p_1", "False,True", True),
            ("lat_hat,lng_hat", "Latitude,Longitude", False),
            ("xhat,yhat", "x,y", False),
            ("PX,PY", "x,y", False),
        ):
            with self.subTest(columns):
                self.assertEqual(pair_columns(split(columns), split(labels), classes), [0, 1])
                with self.assertRaisesRegex(InputError, "cannot tell which"):
                    pair_columns(split(columns)[::-1], split(labels), classes)

    def test_yes_and_no_do_not_name_axes(self):
        for columns in (["p_pos", "p_neg"], ["x", "y"]):
            self.assertEqual(pair_columns(columns, ["y0", "y1"], False), [0, 1])

    def test_the_order_decides_when_names_say_nothing(self):
        for columns, labels in (
            ("first,second", "cat,dog"),
            ("p0,p1,p2", "1,2,3"),
            ("V1,V2,V3", "0,1,2"),
            ("pred_1,pred_2", "predator,prey"),
        ):
            found = pair_columns(split(columns), split(labels), True)
            self.assertEqual(found, list(range(len(found))), columns)

    def test_the_last_axis_needs_no_name_if_the_others_are_in_place(self):
        self.assertEqual(pair_columns(["p_depth", "p_t"], ["depth", "heat"], False), [0, 1])
        with self.assertRaisesRegex(InputError, "cannot tell which"):
            pair_columns(["p_t", "p_depth"], ["depth", "heat"], False)

    def test_what_names_leave_open_is_refused(self):
        numbers = [str(number) for number in range(12)]
        for columns, labels in (
            ("p_dog,p_kitten,p_cow", "cat,cow,dog"),
            ("p_cat,p_cow,p_fox", "cat,cow,dog"),
            ("p_cat,q_cat", "cat,dog"),
            ("p_abnormal,p_fine", "normal,sick"),
            ("p_m1,p_1", "-1,1"),
            ("p1,p0,p2", "cat,cow,dog"),
            ("p0,p1,p10,p11,p2,p3,p4,p5,p6,p7,p8,p9", ",".join("abcdefghijkl")),
            (",".join(numbers), ",".join(sorted(numbers))),
        ):
            with self.subTest(columns), self.assertRaisesRegex(InputError, "cannot tell which"):
                pair_columns(split(columns), split(labels), True)


class OneColumn(unittest.TestCase):
    def test_it_scores_the_class_that_it_names(self):
        for column, classes, place in (
            ("p_active", "active,inactive", 0),
            ("ActiveProb", "active,inactive", 0),
            ("xgb_active_2", "active,inactive", 0),
            ("p_inactive", "active,inactive", 1),
            ("p_not_spam", "not spam,spam", 0),
            ("p_spam", "not spam,spam", 1),
            ("p_high", "high risk,low risk", 0),
            ("p_neg", "negative,positive", 0),
            ("p_no", "no,yes", 0),
            ("p0", "0.0,1.0", 0),
            ("xgb_prob_0", "0,1", 0),
            ("P(A)", "A,B", 0),
            ("P(y=0)", "0,1", 0),
            ("p_false", "False,True", 0),
            ("p_1", "1,2", 0),
            ("p_-1", "-1,1", 0),
        ):
            with self.subTest(column):
                self.assertEqual(class_of_column(column, split(classes)), place)

    def test_otherwise_it_scores_the_second(self):
        for column, classes in (
            ("pred", "predator,prey"),
            ("prob_no_finetune", "0,1"),
            ("gpt-4.0", "0,1"),
            ("p_yes", "0,1"),
            ("y_pred", "n,y"),
        ):
            self.assertEqual(class_of_column(column, split(classes)), 1, column)

    def test_a_doubtful_name_is_refused(self):
        for column, classes in (
            ("model_0", "0,1"),
            ("p_no", "0,1"),
            ("0", "0,1"),
            ("model_A", "A,B"),
            ("p_not_active", "active,inactive"),
            ("p_not_sick", "healthy,sick"),
            ("p_abnormal", "disease,normal"),
            ("p_neg1", "-1,1"),
            ("cat_vs_dog", "cat,dog"),
            ("p_M", "Male,Woman"),
            ("prob_bert", "B,M"),
        ):
            with self.subTest(column), self.assertRaisesRegex(InputError, "cannot tell whether"):
                class_of_column(column, split(classes))
